#!/bin/bash
# Joins a host to an azburst cluster: bash THIS_FILE login|compute|backup|files [--dry-run]
# The rest of this file is a tar archive with a join token in it, so keep it private.
{
    set -euo pipefail
    # /tmp often forbids programs.
    folder=$(mktemp -d ~/.azburst-join.XXXXXX)
    trap 'rm -rf "$folder"' EXIT
    # From a pipe, bash has read no further than the closing brace.
    if [ -f "${BASH_SOURCE[0]:-}" ]; then exec <"${BASH_SOURCE[0]}" && while read -r line && [ "$line" != '}' ]; do :; done; fi
    tar -xzC "$folder" || { echo 'This bundle is damaged. Copy it again, as a binary file.' >&2 && exit 1; }
    "$folder/burstd" join --from "$folder" "$@" </dev/null
    exit
}
