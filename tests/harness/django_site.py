"""A Django project in one file, for gunicorn. Its uploads go in the folder SITE."""
import os
import pathlib

from django.conf import settings
from django.core.files.storage import default_storage
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.urls import path, reverse

SITE = pathlib.Path(os.environ["SITE"])

settings.configure(SECRET_KEY="test", ALLOWED_HOSTS=["*"], ROOT_URLCONF=__name__,
                   MEDIA_ROOT=SITE / "media", MEDIA_URL="/media/")


def echo(request):
    return JsonResponse({"form": request.POST.dict(), "client": request.headers.get("X-Real-IP"),
                         "prefix": request.headers.get("X-Forwarded-Prefix")})


def upload(request):
    file = request.FILES["file"]
    return HttpResponse(default_storage.url(default_storage.save(file.name, file)))


def report(request):
    return HttpResponse(bytes(16 << 20), content_type="application/pdf")


def sign_in(request):
    response = redirect(request.build_absolute_uri(reverse(home)))
    response.set_cookie("user", "ada")
    return response


def home(request):
    user = request.COOKIES.get("user")
    return HttpResponse(f"hello {user}") if user else redirect(reverse(sign_in))


urlpatterns = [path("", home), path("sign-in/", sign_in), path("echo/", echo),
               path("upload/", upload), path("report/", report)]
application = get_wsgi_application()
