"""A page object for the dashboard's design list, browser tabs and network state."""

from contextlib import contextmanager

from playwright.sync_api import expect

from hivdash import open_design
from testkit.browsers import monitor_page
from testkit.dashboard import Dashboard


class Workspace(Dashboard):
    """A `Dashboard` that can also open tabs, list designs, and delay or disconnect the network."""

    def open_tab(self, url):
        """Open `url` in another tab of the same context, which shares this page's `problems` list."""
        page = monitor_page(self.page.context.new_page())
        page.problems = self.page.problems
        return Workspace(page, url)

    def get_input(self, label):
        return self.view.get_by_label(label, exact=True)

    def wait_for_edits(self):
        self.page.evaluate("hivdash.settled()")

    def save_design(self):
        """Click Save and return the downloaded design, read by `open_design`."""
        return open_design(self.download_file(self.page.get_by_role("button", name="Save", exact=True)))

    def open_design_list(self):
        """Open the design list and return the locator of its rows."""
        self.page.locator("#designs").click()
        rows = self.page.locator("#design-list > ul > li")
        expect(rows.first).to_be_visible()
        return rows

    @contextmanager
    def hold_edits(self):
        """Intercept edit requests, and forward them to the server when the block exits."""
        routes = []
        self.page.route("**/api/edit", lambda route: routes.append(route))
        yield
        self.page.route("**/api/edit", lambda route: route.continue_())
        for route in routes:
            route.continue_()

    @contextmanager
    def disconnect_network(self):
        """Disconnect the network within the block, and discard the resulting console errors."""
        self.page.context.set_offline(True)
        yield
        self.page.context.set_offline(False)
        self.page.evaluate("0")  # Flush pending console errors.
        self.page.problems[:] = [
            problem for problem in self.page.problems if "INTERNET_DISCONNECTED" not in problem
        ]
