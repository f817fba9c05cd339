"""The notebook panels."""
