"""Where a store lives: a folder or a bucket."""
