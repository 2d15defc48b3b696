"""A Flask view adds a SQLAlchemy listener each time that it runs.

Cause: holder *
Python: data
"""

import flask
import sqlalchemy
from load import repeat

app = flask.Flask(__name__)
engine = sqlalchemy.create_engine("sqlite://")


@app.get("/orders")
def orders():
    timings = [float(each) for each in range(300)]  # ALLOCATES
    sqlalchemy.event.listen(engine, "engine_disposed", lambda engine: timings)  # CAUSE
    with engine.connect() as connection:
        return str(connection.scalar(sqlalchemy.text("select 1")))


client = app.test_client()
repeat(lambda number: client.get("/orders"), 60)
