#!/bin/sh
# Installs what the tests in this folder run, if it is missing: kcat, Java and Maven from Debian's packages, and Kafka's
# jars into .tools/kafka.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
jars=$here/../../.tools/kafka

missing=
command -v kcat >/dev/null || missing="$missing kcat"
command -v java >/dev/null || missing="$missing default-jre-headless"
command -v mvn >/dev/null || missing="$missing maven"

if [ -n "$missing" ]; then
	if ! command -v apt-get >/dev/null; then
		echo "install.sh: there is no apt-get here; install your system's equivalent of:$missing (Java 17 or later)" >&2
		exit 1
	fi
	sudo=
	[ "$(id -u)" -eq 0 ] || sudo=sudo
	$sudo apt-get update -qq
	# shellcheck disable=SC2086 # The list is meant to be split.
	$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing
fi

# The copy of pom.xml goes in last, so it marks a whole set of the right jars.
if ! cmp -s "$here/pom.xml" "$jars/pom.xml"; then
	rm -rf "$jars"
	mvn --quiet --batch-mode --file "$here/pom.xml" dependency:copy-dependencies -DoutputDirectory="$jars"
	cp "$here/pom.xml" "$jars/pom.xml"
fi
