"""One reader for each mesh format. A reader loads the whole file, or says what it leaves out."""
