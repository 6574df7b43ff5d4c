"""Tables in memory and in files, behind one interface that streams chunks of rows."""
