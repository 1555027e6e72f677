"""Tools around the compiler: reports, the checker, the debugger and the command line."""
