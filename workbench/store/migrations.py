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
    [
        # A case is stored once, however many runs hold it. `cases` becomes a view, as it was.
        """CREATE TABLE case_records (
            number INTEGER PRIMARY KEY,
            id TEXT NOT NULL,
            hash TEXT NOT NULL,
            fields TEXT NOT NULL,
            record TEXT NOT NULL
        )""",
        "CREATE INDEX case_records_by_id ON case_records (id, hash)",
        """CREATE TABLE run_cases (
            run INTEGER NOT NULL,
            position INTEGER NOT NULL,
            number INTEGER NOT NULL,
            PRIMARY KEY (run, position)
        ) WITHOUT ROWID""",
        "ALTER TABLE cases RENAME TO old_cases",
        """CREATE VIEW cases AS SELECT run, position, id, hash, fields, record
            FROM run_cases CROSS JOIN case_records USING (number)""",
        """CREATE TRIGGER cases_are_stored_once INSTEAD OF INSERT ON cases
        WHEN NOT EXISTS (SELECT 1 FROM run_cases WHERE run = NEW.run AND position = NEW.position)
        BEGIN
            INSERT INTO case_records SELECT NULL, NEW.id, NEW.hash, NEW.fields, NEW.record
            WHERE NOT EXISTS (
                SELECT 1 FROM case_records WHERE id = NEW.id AND hash = NEW.hash
                AND fields = NEW.fields AND record = NEW.record
            );
            INSERT INTO run_cases VALUES (NEW.run, NEW.position, (
                SELECT number FROM case_records WHERE id = NEW.id AND hash = NEW.hash
                AND fields = NEW.fields AND record = NEW.record ORDER BY number DESC
            ));
        END""",
        "INSERT INTO cases SELECT * FROM old_cases ORDER BY run, position",
        "DROP TABLE old_cases",
        "ALTER TABLE scores ADD COLUMN category TEXT",
        "ALTER TABLE scores ADD COLUMN confidence REAL",
        # The cached answers that each row used, so that they can be deleted with it.
        """CREATE TABLE answer_uses (
            run INTEGER NOT NULL,
            row INTEGER NOT NULL,
            key TEXT NOT NULL,
            PRIMARY KEY (run, row, key)
        ) WITHOUT ROWID""",
        # What the agent did inside, also where it failed. Apart from `record`, which is read often.
        """CREATE TABLE spans (
            run INTEGER NOT NULL,
            row INTEGER NOT NULL,
            record TEXT NOT NULL,
            PRIMARY KEY (run, row)
        )""",
        # The limits that a run was checked against.
        """CREATE TABLE checks (
            run INTEGER NOT NULL,
            at TEXT NOT NULL,
            record TEXT NOT NULL,
            PRIMARY KEY (run, at, record)
        ) WITHOUT ROWID""",
        # For each agent and evaluator, the model that it asked for and the one that answered.
        """CREATE TABLE served_models (
            run INTEGER NOT NULL,
            kind TEXT NOT NULL,
            name TEXT NOT NULL,
            asked TEXT NOT NULL,
            reported TEXT NOT NULL,
            PRIMARY KEY (run, kind, name, asked, reported)
        ) WITHOUT ROWID""",
        # Failure modes that people have touched. Both are only appended to, and the latest counts.
        # `typed` is 0 where the name and the fault come from a model or from a note.
        """CREATE TABLE mode_names (
            mode TEXT NOT NULL,
            at TEXT NOT NULL,
            name TEXT NOT NULL,
            fault TEXT NOT NULL,
            typed INTEGER NOT NULL,
            judge TEXT,
            PRIMARY KEY (mode, at)
        ) WITHOUT ROWID""",
        # `note` is a hash of the item, the writer and the text.
        """CREATE TABLE mode_notes (
            note TEXT NOT NULL,
            at TEXT NOT NULL,
            item TEXT NOT NULL,
            mode TEXT NOT NULL,
            PRIMARY KEY (note, at)
        ) WITHOUT ROWID""",
        # `recorded` is the hash of its cases, if it graded recorded outputs.
        """CREATE TABLE deleted_runs (
            id TEXT NOT NULL PRIMARY KEY,
            number INTEGER NOT NULL,
            recorded TEXT
        ) WITHOUT ROWID""",
        # Each span or event that came over OTLP. `key` is the same when one is sent again.
        """CREATE TABLE received (
            trace TEXT NOT NULL,
            key TEXT NOT NULL,
            at REAL NOT NULL,
            record TEXT NOT NULL,
            PRIMARY KEY (trace, key)
        )""",
        # Only those that a run held, so that merging an older export does not bring them back.
        "CREATE TABLE deleted_traces (id TEXT NOT NULL PRIMARY KEY) WITHOUT ROWID",
    ],
]
