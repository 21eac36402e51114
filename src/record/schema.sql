-- Version 1 of a record. Times are milliseconds since 1970, in UTC. docs/record.md explains each column.

CREATE TABLE record (
  cluster TEXT,
  began INTEGER NOT NULL,
  last_seen INTEGER NOT NULL
) STRICT;

CREATE TABLE gaps (
  since INTEGER NOT NULL,
  until INTEGER NOT NULL,
  cause TEXT NOT NULL
) STRICT;

CREATE TABLE workloads (
  id INTEGER PRIMARY KEY,
  uid TEXT,
  kind TEXT NOT NULL,
  namespace TEXT NOT NULL,
  name TEXT NOT NULL,
  user TEXT,
  queue TEXT NOT NULL,
  submitted INTEGER NOT NULL,
  started INTEGER,
  ended INTEGER,
  is_background INTEGER NOT NULL,
  gpus REAL NOT NULL,
  pods INTEGER NOT NULL,
  min_members INTEGER NOT NULL,
  priority INTEGER NOT NULL,
  named_queue TEXT NOT NULL,
  max_runtime INTEGER,
  is_preemptible INTEGER NOT NULL,
  requests TEXT NOT NULL
) STRICT;
CREATE INDEX workloads_by_uid ON workloads (uid);
CREATE INDEX open_workloads ON workloads (namespace, name) WHERE ended IS NULL;

CREATE TABLE runs (
  id INTEGER PRIMARY KEY,
  workload INTEGER NOT NULL,
  queue TEXT NOT NULL,
  flavor TEXT,
  gpus REAL NOT NULL,
  started INTEGER NOT NULL,
  ended INTEGER,
  lost_since INTEGER,
  outcome TEXT,
  template INTEGER NOT NULL,
  node TEXT NOT NULL,
  pod TEXT NOT NULL,
  pod_uid TEXT NOT NULL
) STRICT;
CREATE INDEX runs_by_pod ON runs (pod_uid);
CREATE INDEX runs_by_workload ON runs (workload);

CREATE TABLE templates (
  id INTEGER PRIMARY KEY,
  manifest TEXT NOT NULL UNIQUE
) STRICT;

CREATE TABLE evictions (
  workload INTEGER NOT NULL,
  time INTEGER NOT NULL,
  cause TEXT NOT NULL
) STRICT;
CREATE INDEX evictions_by_workload ON evictions (workload);

CREATE TABLE objects (
  id INTEGER PRIMARY KEY,
  kind TEXT NOT NULL,
  namespace TEXT NOT NULL,
  name TEXT NOT NULL,
  since INTEGER NOT NULL,
  until INTEGER,
  manifest TEXT NOT NULL
) STRICT;
