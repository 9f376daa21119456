"""Between a framework's task in the database and its process. What writes is called inside `change()`."""
