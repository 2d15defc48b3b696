"""A Flask view keeps its ORM objects, for a list of what was viewed lately.

Cause: holder *recent*
Python: data
"""

import flask
from load import repeat
from sqlalchemy import create_engine, orm, select


class Base(orm.DeclarativeBase):
    pass


class Product(Base):
    __tablename__ = "products"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    text: orm.Mapped[str]


app = flask.Flask(__name__)
app.recent = []
engine = create_engine("sqlite://")
Base.metadata.create_all(engine)
with orm.Session(engine) as setup, setup.begin():
    setup.add_all(Product(id=number, text="x" * 500) for number in range(10))


@app.get("/products")
def products():
    with orm.Session(engine) as session:
        found = session.scalars(select(Product)).all()  # ALLOCATES
    app.recent.extend(found)  # CAUSE
    return [each.id for each in found]


client = app.test_client()
repeat(lambda number: client.get("/products"), 50)
