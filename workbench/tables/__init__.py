"""The one reader and the one writer of tables, and the cases that they hold."""
