-- Turns a ledger of version 2 into one of version 3.

CREATE TABLE boots (
    vm TEXT PRIMARY KEY,
    azure INTEGER NOT NULL,
    guest INTEGER NOT NULL,
    slurm INTEGER
) STRICT, WITHOUT ROWID;
