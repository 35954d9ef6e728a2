CREATE TABLE threads (
    thread    INTEGER PRIMARY KEY,
    tenant    TEXT NOT NULL,
    user      TEXT NOT NULL,
    root      TEXT NOT NULL,
    name      TEXT NOT NULL,
    holder    TEXT NOT NULL,
    lease_end INTEGER NOT NULL,
    last_seq  INTEGER NOT NULL DEFAULT 0,
    updated   INTEGER NOT NULL DEFAULT 0,
    progress  TEXT NOT NULL DEFAULT 'idle',
    agent     TEXT NOT NULL DEFAULT '',
    metadata  TEXT NOT NULL DEFAULT 'null',
    UNIQUE (tenant, user, root, name)
);
CREATE INDEX threads_by_activity ON threads (tenant, user, root, updated, name) WHERE last_seq > 0;
CREATE INDEX threads_working ON threads (updated) WHERE progress = 'working';

CREATE TABLE records (
    thread      INTEGER NOT NULL,
    seq         INTEGER NOT NULL,
    position    INTEGER,
    is_snapshot INTEGER NOT NULL,
    attachments TEXT,
    body        TEXT NOT NULL,
    UNIQUE (thread, seq)
);
CREATE INDEX records_by_position ON records (thread, position) WHERE position IS NOT NULL;
CREATE INDEX snapshots ON records (thread, seq) WHERE is_snapshot;

CREATE TABLE attachments (
    tenant TEXT NOT NULL,
    user   TEXT NOT NULL,
    id     TEXT NOT NULL,
    uses   INTEGER NOT NULL,
    data   TEXT NOT NULL,
    UNIQUE (tenant, user, id)
);

CREATE TABLE signals (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    thread INTEGER NOT NULL,
    body   TEXT NOT NULL
);
CREATE INDEX signals_in_order ON signals (thread);

CREATE TABLE tasks (
    id       TEXT PRIMARY KEY,
    thread   INTEGER NOT NULL,
    name     TEXT NOT NULL,
    agent    TEXT NOT NULL,
    caller   TEXT NOT NULL,
    end_user TEXT,
    state    TEXT NOT NULL,
    updated  INTEGER NOT NULL,
    last_seq INTEGER NOT NULL,
    records  TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX tasks_by_caller ON tasks (agent, caller, updated, id);
CREATE INDEX tasks_by_thread ON tasks (name, thread);
CREATE INDEX tasks_active ON tasks (thread) WHERE state IN ('submitted', 'working');
