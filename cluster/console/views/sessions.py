"""Signing in and out, and changing one's password. The session is the admin's too."""

from http import HTTPStatus
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView, LogoutView
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters

from cluster.console.access import SignedInRequest, action, guarded
from cluster.console.asking import ConsoleForm
from cluster.tenancy.logins import Throttled
from cluster.tenancy.models import User
from cluster.tenancy.passwords import SHORTEST_PASSWORD, change_password
from cluster.tenancy.sessions import remember_browser, source_of


class SignInForm(AuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": "That username and password do not match. Both are case-sensitive.",
    }
    throttled: Throttled | None = None

    def clean(self) -> dict[str, Any]:
        try:
            return super().clean()
        except Throttled as error:
            self.throttled = error
            raise forms.ValidationError(str(error)) from None


class SignIn(LoginView):
    template_name = "console/login.html"
    authentication_form = SignInForm

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        response = super().form_valid(form)
        if isinstance(user := form.get_user(), User):
            remember_browser(self.request, response, user)
        return response

    def form_invalid(self, form: Any) -> HttpResponse:
        response = super().form_invalid(form)
        return _told_to_wait(response, form.throttled) if form.throttled else response


sign_in = guarded(SignIn.as_view(http_method_names=["get", "head", "post"]))
sign_out = guarded(LogoutView.as_view(next_page="console:login", http_method_names=["post"]))


def _password(label: str, autocomplete: str, hint: str = "") -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": autocomplete})
    return forms.CharField(label=label, help_text=hint, strip=False, widget=widget)


class PasswordForm(ConsoleForm):
    current = _password("Current password", "current-password")
    password = _password("New password", "new-password", f"At least {SHORTEST_PASSWORD} characters.")
    again = _password("New password, again", "new-password")

    def clean_again(self) -> str:
        again: str = self.cleaned_data["again"]
        if again != self.cleaned_data.get("password", again):
            raise forms.ValidationError("The two differ.")
        return again


@action
@sensitive_post_parameters()
def password(request: SignedInRequest) -> HttpResponse:
    user = request.user
    form = PasswordForm(request.POST if request.method == "POST" else None)
    try:
        if form.is_valid():
            with form.marking():
                typed = form.cleaned_data
                change_password(user, typed["current"], typed["password"], source_of(request, user.username))
                update_session_auth_hash(request, user)
                messages.success(request, "Your password is changed, and your other browsers are signed out.")
                response = redirect("console:tokens")
                remember_browser(request, response, user)
                return response
    except Throttled as error:
        form.add_error("current", str(error))
        return _told_to_wait(render(request, "console/people/password.html", {"form": form}), error)
    return render(request, "console/people/password.html", {"form": form}, status=form.status)


def _told_to_wait(response: HttpResponse, throttled: Throttled) -> HttpResponse:
    response.status_code, response["Retry-After"] = HTTPStatus.TOO_MANY_REQUESTS, str(throttled.retry_after)
    return response
