"""Where a journal is kept, and how a write is tied to its permit: one module for each kind of destination."""
