#!/bin/bash
# Stands in for ssh: ssh.sh FOLDER AZSYNC ARGUMENTS...
# The first session to find `up` or `down` in FOLDER stops that direction after so many bytes, says
# `reached`, and waits for `resume` or `cut`.
cd "$1" || exit
server=$$

valve() {
    if mv "$1" limit 2>/dev/null; then
        echo "$server" >server
        stdbuf -o0 head -c "$(cat limit)"
        touch reached
        until [ -e resume ]; do
            if [ -e cut ] || ! kill -0 "$server"; then exit; fi
            sleep 0.02
        done
    fi
    exec cat
}

echo "$*" >>sessions
# shellcheck source=/dev/null
if [ -e rc ]; then . ./rc; fi
exec "$2" serve --any-home < <(valve up 2>/dev/null) > >(valve down 2>/dev/null)
