"""Files as named arrays, whatever they mean. Each library is imported when its file is met."""
