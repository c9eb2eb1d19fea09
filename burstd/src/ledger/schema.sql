-- Times are seconds since 1970, credit is in core-minutes, and money is in millionths of a dollar.

-- One row. Attempts that ended before `began` are not this ledger's; up to `swept` it has looked.
CREATE TABLE ledger (began INTEGER NOT NULL, swept INTEGER NOT NULL) STRICT;

-- Running totals, changed in the transaction that writes a grant or a charge. NULL is unlimited.
-- `last_granted` is what was left after the last grant or setting.
CREATE TABLE accounts (
    account TEXT PRIMARY KEY,
    credit INTEGER DEFAULT 0,
    charged INTEGER NOT NULL DEFAULT 0,
    last_granted INTEGER
) STRICT;

-- Each user's running total in each account. `most` is their limit, or NULL for none.
CREATE TABLE members (
    account TEXT NOT NULL,
    user TEXT NOT NULL,
    most INTEGER,
    charged INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (account, user)
) STRICT, WITHOUT ROWID;

-- A change to a member's limit names the `user`.
CREATE TABLE grants (
    at INTEGER NOT NULL,
    account TEXT NOT NULL,
    kind TEXT NOT NULL,
    amount INTEGER,
    credit_after INTEGER,
    admin TEXT NOT NULL,
    note TEXT NOT NULL,
    user TEXT
) STRICT;

-- Attempts that have started and are not charged yet. `ended` is when burstd first saw them over.
-- reservations.rs explains `stage`.
CREATE TABLE reservations (
    job INTEGER NOT NULL,
    submitted INTEGER NOT NULL,
    account TEXT NOT NULL,
    user TEXT NOT NULL,
    queue TEXT NOT NULL,
    nodes TEXT NOT NULL,
    cores INTEGER NOT NULL,
    started INTEGER,
    ended INTEGER,
    core_minutes INTEGER NOT NULL,
    stage TEXT NOT NULL DEFAULT 'seen',
    PRIMARY KEY (job, submitted)
) STRICT, WITHOUT ROWID;

-- `seconds_run` is NULL if the script never started. `price` is a machine's for an hour.
CREATE TABLE attempts (
    job INTEGER NOT NULL,
    submitted INTEGER NOT NULL,
    whole INTEGER NOT NULL,
    label TEXT NOT NULL,
    name TEXT NOT NULL,
    uid INTEGER NOT NULL,
    user TEXT NOT NULL,
    account TEXT NOT NULL,
    queue TEXT NOT NULL,
    state TEXT NOT NULL,
    exit_code TEXT NOT NULL,
    folder TEXT NOT NULL,
    nodes TEXT NOT NULL,
    cores INTEGER NOT NULL,
    started INTEGER,
    ended INTEGER NOT NULL,
    seconds_run INTEGER,
    weight INTEGER NOT NULL,
    core_minutes INTEGER NOT NULL,
    size TEXT,
    spot INTEGER NOT NULL,
    evicted INTEGER NOT NULL,
    price INTEGER,
    dollars INTEGER,
    UNIQUE (job, submitted)
) STRICT;
CREATE INDEX attempts_by_whole ON attempts (whole);
CREATE INDEX attempts_by_end ON attempts (ended);
CREATE INDEX attempts_by_owner ON attempts (uid, ended);

-- `billed` is 0 if Azure never made it. `last_heard` is set only for a machine that was lost.
-- `has_gate` is 1 once it has said that no job starts on it without a reservation.
CREATE TABLE machines (
    vm TEXT PRIMARY KEY,
    node TEXT NOT NULL,
    queue TEXT NOT NULL,
    size TEXT NOT NULL,
    spot INTEGER NOT NULL,
    cores INTEGER NOT NULL,
    price INTEGER,
    billed INTEGER NOT NULL,
    requested INTEGER NOT NULL,
    ready INTEGER,
    retired INTEGER,
    gone INTEGER,
    reason TEXT,
    evicted INTEGER NOT NULL,
    last_heard INTEGER,
    has_gate INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX machines_by_node ON machines (node, requested);
CREATE INDEX machines_by_queue ON machines (queue, requested);
CREATE INDEX machines_by_end ON machines (gone);

-- The seconds of each boot that were Azure's, the guest's and Slurm's.
CREATE TABLE boots (
    vm TEXT PRIMARY KEY,
    azure INTEGER NOT NULL,
    guest INTEGER NOT NULL,
    slurm INTEGER
) STRICT, WITHOUT ROWID;

CREATE TABLE prices (
    region TEXT NOT NULL,
    size TEXT NOT NULL,
    spot INTEGER NOT NULL,
    day TEXT NOT NULL,
    price INTEGER NOT NULL,
    PRIMARY KEY (region, size, spot, day)
) STRICT, WITHOUT ROWID;
