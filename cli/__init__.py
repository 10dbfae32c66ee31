"""The fstore command: parse, call the library, print."""
