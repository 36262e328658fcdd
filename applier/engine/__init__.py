"""The I/O of each verb, all of it on one work queue."""
