"""The ACLs that docs/reference/security.md lists, and what the broker's authorizer made of them."""

import re
from collections import defaultdict
from typing import NamedTuple

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from tests.checkout import ROOT
from tests.kafka.harness.site import wait_until

_PAGE = ROOT / "docs/reference/security.md"
_ROW = re.compile(r"^\| (.+?) \| (.+?) \| (topic|group|transactional id) \| (.+?) \|$", re.M)
_DECISION = re.compile(
    r"Principal = User:(\S+) is (Allowed|Denied) operation = (\w+) .*? "
    r"resource = (\w+):LITERAL:(\S+) for request = (\w+)"
)


class Acl(NamedTuple):
    operation: str
    resource: str
    name: str

    def at(self, site):
        """With the site's names in place of the page's."""
        if self.name.startswith("--"):
            name = site.environment["SDGAD_" + self.name[2:].upper().replace("-", "_")]
        else:
            name = self.name.replace("PREFIX", site.prefix).replace("OLD", f"{site.prefix}-old")
        return self._replace(name=name)

    def covers(self, request):
        named = request.name == self.name or (
            self.name.endswith("*") and request.name.startswith(self.name[:-1])
        )
        return named and _plain(self) == _plain(request)


def _plain(acl):
    return re.sub("[ _]", "", f"{acl.operation}:{acl.resource}").lower()


def documented():
    """Each role's and each command's ACLs."""
    table = defaultdict(set)
    for who, operations, resource, names in _ROW.findall(_PAGE.read_text()):
        everyone = who.startswith("all but ")
        named = set(who.removeprefix("all but ").split(", "))
        for one in table.keys() - named if everyone else named:
            table[one] |= {
                Acl(operation, resource, name)
                for operation in operations.split(", ")
                for name in re.findall("`(.+?)`", names)
            }
    return dict(table)


def grant(kafka, user, acls):
    bindings = [
        AclBinding(
            ResourceType[acl.resource.upper().replace(" ", "_")],
            acl.name.removesuffix("*"),
            ResourcePatternType["PREFIXED" if acl.name.endswith("*") else "LITERAL"],
            f"User:{user}",
            "*",
            AclOperation[re.sub(r"(?<=[a-z])(?=[A-Z])", "_", acl.operation).upper()],
            AclPermissionType.ALLOW,
        )
        for acl in acls
    ]
    for outcome in kafka.admin.create_acls(bindings).values():
        outcome.result()

    # The broker learns of them a moment after the controller does.
    theirs = AclBindingFilter(
        ResourceType.ANY,
        None,
        ResourcePatternType.ANY,
        f"User:{user}",
        None,
        AclOperation.ANY,
        AclPermissionType.ANY,
    )
    wait_until(lambda: len(kafka.admin.describe_acls(theirs).result()) == len(acls), "the ACLs")


def decisions(kafka, user):
    """What the authorizer has allowed the user, and what it has denied, each as an `Acl`."""
    found = {"Allowed": set(), "Denied": set()}
    log = (kafka.broker.folder / "broker.log").read_text()
    for principal, verdict, *acl, request in _DECISION.findall(log):
        # A listing of all topics is not a request for those that it leaves out.
        if principal == user and (verdict, request) != ("Denied", "Metadata"):
            found[verdict].add(Acl(*acl))
    return found["Allowed"], found["Denied"]
