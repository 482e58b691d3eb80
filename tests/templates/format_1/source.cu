// A source file.
