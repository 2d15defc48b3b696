"""A celery task is one object for all its runs, and this one keeps their results on itself.

Cause: holder *history
Python: data
"""

import threading
import warnings

import celery
from load import repeat

warnings.simplefilter("ignore")
app = celery.Celery(broker="memory://")
app.conf.broker_transport_options = {"polling_interval": 0.02}
app.conf.task_ignore_result = True


@app.task(bind=True, history=[])
def resize(self, number):
    self.history.append(b"%d" % number * 5000)  # CAUSE


threading.Thread(target=repeat, args=[resize.delay, 40], daemon=True).start()
app.worker_main(["--quiet", "worker", "--pool=solo", "--without-heartbeat", "--loglevel=ERROR"])
