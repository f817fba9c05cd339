"""The workspace's tables. Once released, a migration never changes: add another after it."""

MIGRATIONS: list[list[str]] = [
    [
        """CREATE TABLE runs (
            number INTEGER PRIMARY KEY,
            id TEXT NOT NULL UNIQUE,
            name TEXT,
            started TEXT NOT NULL,
            finished INTEGER NOT NULL DEFAULT 0,
            cost REAL NOT NULL DEFAULT 0,
            plan TEXT NOT NULL
        )""",
        """CREATE TABLE cases (
            run INTEGER NOT NULL,
            position INTEGER NOT NULL,
            id TEXT NOT NULL,
            hash TEXT NOT NULL,
            fields TEXT NOT NULL,
            record TEXT NOT NULL,
            PRIMARY KEY (run, position)
        )""",
        # A row is one agent, case and repeat: see `Plan.place`.
        """CREATE TABLE outputs (
            run INTEGER NOT NULL,
            row INTEGER NOT NULL,
            item TEXT,
            status TEXT NOT NULL,
            error TEXT,
            record TEXT,
            PRIMARY KEY (run, row)
        )""",
        """CREATE TABLE scores (
            run INTEGER NOT NULL,
            row INTEGER NOT NULL,
            evaluator INTEGER NOT NULL,
            status TEXT NOT NULL,
            passed INTEGER,
            value REAL,
            weight REAL NOT NULL,
            reason TEXT NOT NULL,
            PRIMARY KEY (run, row, evaluator)
        ) WITHOUT ROWID""",
        "CREATE TABLE answers (key TEXT PRIMARY KEY, answer TEXT NOT NULL) WITHOUT ROWID",
        "CREATE INDEX outputs_by_item ON outputs (item)",
        # Each version of each judge and question, and when it was first seen.
        """CREATE TABLE evaluators (
            name TEXT NOT NULL,
            version TEXT NOT NULL,
            at TEXT NOT NULL,
            spec TEXT NOT NULL,
            PRIMARY KEY (name, version)
        )""",
        # The id is a hash of the record, so that saving or merging it twice adds nothing.
        """CREATE TABLE labels (
            id TEXT NOT NULL UNIQUE,
            item TEXT NOT NULL,
            evaluator TEXT NOT NULL,
            rater TEXT NOT NULL,
            at TEXT NOT NULL,
            record TEXT NOT NULL
        )""",
        "CREATE INDEX labels_by_item ON labels (item)",
        """CREATE TRIGGER labels_never_change BEFORE UPDATE ON labels
            BEGIN SELECT RAISE(ABORT, 'labels are only ever appended'); END""",
        """CREATE TRIGGER labels_never_go BEFORE DELETE ON labels
            BEGIN SELECT RAISE(ABORT, 'labels are only ever appended'); END""",
        # `run` is a run's id. The id is a hash of the plan, and no link's secret is kept here.
        """CREATE TABLE tasks (
            id TEXT NOT NULL PRIMARY KEY,
            name TEXT,
            run TEXT NOT NULL,
            at TEXT NOT NULL,
            plan TEXT NOT NULL
        )""",
        """CREATE TABLE revocations (
            task TEXT NOT NULL,
            rater TEXT NOT NULL,
            at TEXT NOT NULL,
            PRIMARY KEY (task, rater, at)
        )""",
        # What each rater did, with the labels that it made, so that sending it twice adds nothing.
        """CREATE TABLE actions (
            queue TEXT NOT NULL,
            rater TEXT NOT NULL,
            id TEXT NOT NULL,
            kind TEXT NOT NULL,
            item TEXT,
            at TEXT NOT NULL,
            labels TEXT NOT NULL,
            PRIMARY KEY (queue, rater, id)
        )""",
        # `at` is in seconds since 1970. With no index, a write is as cheap in a large table.
        "CREATE TABLE traces (id TEXT NOT NULL, at REAL NOT NULL, record TEXT NOT NULL)",
    ],
]
