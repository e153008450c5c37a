"""The judges that compare names, tags and captions."""
