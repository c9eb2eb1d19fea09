-- Turns a ledger of version 1 into one of version 2.

INSERT OR IGNORE INTO accounts (account) SELECT account FROM reservations;
ALTER TABLE accounts ADD COLUMN last_granted INTEGER;
UPDATE accounts SET last_granted = (
    SELECT credit_after FROM grants WHERE grants.account = accounts.account AND kind != 'correct'
    ORDER BY rowid DESC LIMIT 1
);

CREATE TABLE members (
    account TEXT NOT NULL,
    user TEXT NOT NULL,
    most INTEGER,
    charged INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (account, user)
) STRICT, WITHOUT ROWID;
INSERT INTO members (account, user, charged)
    SELECT account, lower(user), sum(core_minutes) FROM attempts GROUP BY 1, 2;

ALTER TABLE grants ADD COLUMN user TEXT;

-- The jobs that are running go on.
ALTER TABLE reservations ADD COLUMN stage TEXT NOT NULL DEFAULT 'seen';
UPDATE reservations SET stage = iif(ended IS NULL, 'covered', 'seen'), user = lower(user);

CREATE INDEX attempts_by_owner ON attempts (uid, ended);

-- Version 1 took a VM whose image did not answer for one that had never run.
ALTER TABLE machines ADD COLUMN has_gate INTEGER NOT NULL DEFAULT 0;
UPDATE machines SET billed = 1 WHERE reason LIKE 'the image did not start%';
