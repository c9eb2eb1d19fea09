//! The part of `burstd image` that runs on the VM.
