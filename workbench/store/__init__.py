"""The SQLite workspace. All SQL is here, behind typed readers and writers."""
