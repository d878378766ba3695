"""The files that memories come from and go to. Readers and writers only: nothing here touches a store."""
