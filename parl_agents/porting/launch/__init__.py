"""The launcher: adapters ("bridges") that let an old script run unedited. `enable` installs them."""
