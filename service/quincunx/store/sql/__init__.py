"""The database itself, whatever is kept in it.

`database` opens transactions on an engine from `engines`. `schema` lists the tables, and `migration` brings a database
up to them. `disk` keeps SQLite usable when its disk fills, and `listener` hears PostgreSQL's notifications.
"""
