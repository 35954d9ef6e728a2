-- Whatever a process of version 1 does begins at this table, so under a new name it all fails.
ALTER TABLE namespaces RENAME TO partitions;

DELETE FROM entries WHERE namespace IN (SELECT namespace FROM partitions WHERE kind = 'log');
DELETE FROM partitions WHERE kind = 'log';

ALTER TABLE partitions ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE entries ADD COLUMN utc_offset INTEGER NOT NULL DEFAULT 0;
CREATE INDEX entries_by_origin ON entries (namespace, user, thread);

CREATE TABLE pages (
    namespace INTEGER NOT NULL,
    key       INTEGER NOT NULL,
    data      BLOB NOT NULL,
    UNIQUE (namespace, key)
);

CREATE TABLE rewrite_due (reason TEXT NOT NULL);
INSERT INTO rewrite_due VALUES ('written by version 1');
