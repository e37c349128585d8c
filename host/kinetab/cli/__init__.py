"""The command line. These modules parse arguments and print results; the library does the work."""
