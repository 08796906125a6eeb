"""Puts an image on a node, and gives the node as it is from inside."""

from dataclasses import replace

from farm.agent.protocol.images import FIND_HINDRANCE, MAKE_ENTRANCE, EntranceRequest
from farm.agent.protocol.toolchains import Tool
from farm.config.fleet import Mirrors
from farm.config.tools import ImageSpec
from farm.errors import FleetError
from farm.nodes.node import Node
from farm.toolchains.bundles import Order, Progress
from farm.toolchains.downloads import Downloads
from farm.toolchains.images.pulling import Puller
from farm.toolchains.site import Site
from farm.toolchains.sources.conda import Conda

AGENT_PYTHON, OLDEST_GLIBC = "3.11", "2.17"


class ImageOnNode:
    """One image on one node. Making this refuses a node that cannot run images."""

    def __init__(
        self, node: Node, image: ImageSpec, mirrors: Mirrors, downloads: Downloads, progress: Progress
    ) -> None:
        if hindrance := node.call(FIND_HINDRANCE, None):
            raise FleetError(hindrance.cause, place=node.name, remedy=hindrance.remedy)
        self.site = site = Site(node, downloads, {}, progress, programs=["bwrap"])
        self._mirror = mirrors.conda
        puller = Puller(image, mirrors, downloads, progress)
        self.digest, self._image = puller.digest(), puller.order(site.machine.arch)
        self._bubblewrap = Conda(mirrors.conda, site.machine).program("bubblewrap")

    def missing(self) -> list[Order]:
        orders = [self._image, *([] if self.site.own_programs["bwrap"] else [self._bubblewrap])]
        return [order for order in orders if not self.site.installed(order)]

    def enter(self) -> Node:
        site, own = self.site, self.site.own_programs["bwrap"]
        bubblewrap = Tool(programs=[own]) if own else site.get(self._bubblewrap)
        image = site.get(self._image)
        requires = [tool.name for tool in (image, bubblewrap) if tool.name]
        request = EntranceRequest(site.store, image.name, bubblewrap.programs[0], requires)
        entrance = site.node.call(MAKE_ENTRANCE, request)
        return site.node.within((entrance.program, entrance.python or self._python()))

    def _python(self) -> str:
        """For the agent, in an image that has none."""
        conda = Conda(self._mirror, replace(self.site.machine, glibc=OLDEST_GLIBC))
        return self.site.get(conda.python(AGENT_PYTHON)).bin
