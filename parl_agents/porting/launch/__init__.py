"""The bridges that let an old script run as it is. None is in place until `enable` is called."""
