"""Reading and writing users' files: tables, cases, audio, images and decks."""
