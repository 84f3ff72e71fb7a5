"""The only code that knows LLVM and threads. It knows no kernel."""
