package broker

import "testing"

func TestDescriptorsAreDivided(t *testing.T) {
	for _, test := range []struct {
		setting               string
		descriptors, mappings int
		want                  limits
	}{
		{"penstock.loops=2", 1024, 65530, limits{engineFiles: 512, connections: 472}},
		{"max.connections=10", 1024, 65530, limits{engineFiles: 512, connections: 10}},
		{"max.connections=5000", 1024, 65530, limits{engineFiles: 512, connections: 472}},
		{"penstock.loops=2", 1 << 20, 65530, limits{engineFiles: 32765, connections: 50_000}},
		{"max.connections=200000", 1 << 20, 1 << 20, limits{engineFiles: 65536, connections: 200_000}},
	} {
		got, err := divide(configured(t, "penstock.loops=2", test.setting), test.descriptors, test.mappings)
		if got != test.want || err != nil {
			t.Errorf("%+v: got %+v, %v", test, got, err)
		}
	}
	_, err := divide(configured(t), 100, 65530)
	wantError(t, err, "raise it with ulimit -n")
}
