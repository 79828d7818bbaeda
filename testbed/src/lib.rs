//! Network namespaces, shaped links and timed TCP flows, with no root.
