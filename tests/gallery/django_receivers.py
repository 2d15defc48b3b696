"""A Django view connects a signal to a closure, with weak=False.

Cause: holder *receivers
Python: data
"""

import django
from django import dispatch, http, test, urls
from django.conf import settings
from load import repeat

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="x")
django.setup()
paid = dispatch.Signal()


def checkout(request):
    def on_paid(**details):
        return request.path

    paid.connect(on_paid, weak=False)  # CAUSE
    return http.HttpResponse("ok")


urlpatterns = [urls.path("checkout", checkout)]
client = test.Client()
repeat(lambda number: client.get("/checkout"), 80)  # ALLOCATES
