CREATE TABLE namespaces (
    namespace     INTEGER PRIMARY KEY,
    tenant        TEXT NOT NULL,
    user          TEXT NOT NULL,
    kind          TEXT NOT NULL,
    root          TEXT NOT NULL,
    thread        TEXT NOT NULL,
    count         INTEGER NOT NULL DEFAULT 0,
    latest        INTEGER NOT NULL DEFAULT 0,
    latest_vector INTEGER NOT NULL DEFAULT 0,
    UNIQUE (tenant, user, kind, root, thread)
);

CREATE TABLE entries (
    version   INTEGER PRIMARY KEY AUTOINCREMENT,
    namespace INTEGER NOT NULL,
    id        TEXT NOT NULL,
    at        INTEGER NOT NULL,
    speaker   TEXT,
    thread    TEXT,
    agent     TEXT,
    user      TEXT,
    text      TEXT NOT NULL,
    UNIQUE (namespace, id)
);
CREATE INDEX entries_in_order ON entries (namespace);

CREATE TABLE vectors (
    sequence  INTEGER PRIMARY KEY AUTOINCREMENT,
    namespace INTEGER NOT NULL,
    version   INTEGER NOT NULL UNIQUE REFERENCES entries ON DELETE CASCADE,
    model     TEXT NOT NULL,
    data      BLOB NOT NULL
);
CREATE INDEX vectors_in_order ON vectors (namespace);
