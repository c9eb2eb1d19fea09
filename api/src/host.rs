//! What a login node or a file server says to join.
