#!/bin/bash
# Runs a command as root in this host's guest, whose key is new at each boot: in-guest COMMAND...
exec ssh -F none -i /guest/key -o BatchMode=yes -o LogLevel=ERROR -o ConnectTimeout=30 \
    -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o KexAlgorithms=curve25519-sha256 \
    -o ControlMaster=auto -o ControlPath=/run/guest.sock -o ControlPersist=yes root@guest "${*@Q}"
