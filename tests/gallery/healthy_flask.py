"""A Flask view with a SQLAlchemy session for each request.

Cause: none
Python: data
"""

import flask
from load import repeat
from sqlalchemy import create_engine, orm, text

app = flask.Flask(__name__)
engine = create_engine("sqlite://")


@app.get("/orders/<int:number>")
def order(number):
    with orm.Session(engine) as session:
        return {"id": session.scalar(text("select :number"), {"number": number})}


client = app.test_client()
repeat(lambda number: client.get(f"/orders/{number}"), 150)
