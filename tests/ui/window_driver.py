"""Operates the window as a user does. Widgets are found by name, and only the scene is addressed by pixel."""

import time
from abc import ABC, abstractmethod
from contextlib import contextmanager

TIMEOUT_SECONDS = 120


class WindowDriver(ABC):
    """Each method returns once the window has handled its input.

    A widget's name is the end of its path in `viewer.ui.widget_registry`, such as "Zoom" or "Sun/Azimuth".
    Keys have the names of command shortcuts, such as "Ctrl+Shift+Z".
    """

    @property
    @abstractmethod
    def widgets(self):
        """The kind, path and rectangle of each widget that the last frame shows."""

    @property
    @abstractmethod
    def is_idle(self): ...

    @abstractmethod
    def advance_frame(self): ...

    @abstractmethod
    def move_pointer(self, pixel): ...

    @abstractmethod
    def set_button(self, button, is_down): ...

    @abstractmethod
    def set_keys(self, names, is_down): ...

    @abstractmethod
    def scroll_wheel(self, notches): ...

    @abstractmethod
    def type_text(self, text): ...

    def wait_until(self, condition):
        """Return the first true result of `condition`."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (result := condition()):
            assert time.monotonic() < deadline, (
                f"timed out; the widgets are {[each[1] for each in self.widgets]}"
            )
            self.advance_frame()
        return result

    def wait_until_idle(self):
        self.advance_frame()
        self.wait_until(lambda: self.is_idle)

    def find_rectangles(self, name):
        """A panel's header is used only if no control has the same name."""
        matches = [widget for widget in self.widgets if f"/{widget[1]}".endswith(f"/{name}")]
        return [each[2] for each in [each for each in matches if each[0] != "header"] or matches]

    def locate_widget(self, name, fraction=0.5):
        """Return the pixel at `fraction` of the widget's width, once the widget has stopped moving."""
        previous = None
        while (rectangles := self.wait_until(lambda: self.find_rectangles(name))) != previous:
            previous = rectangles
            self.advance_frame()
        assert len(rectangles) == 1, f"{len(rectangles)} widgets are named {name!r}"
        left, top, right, bottom = rectangles[0]
        return left + fraction * (right - left), (top + bottom) / 2

    def click_widget(self, name, fraction=0.5):
        self.click_pixel(self.locate_widget(name, fraction))

    def drag_widget(self, name, *fractions):
        self.drag_pointer([self.locate_widget(name, fraction) for fraction in fractions])

    def click_pixel(self, pixel):
        self.drag_pointer([pixel])

    def drag_pointer(self, pixels, button=0):
        self.move_pointer(pixels[0])
        self.set_button(button, True)
        for pixel in pixels[1:]:
            self.move_pointer(pixel)
        self.set_button(button, False)

    @contextmanager
    def hold_keys(self, *names):
        self.set_keys(names, True)
        yield
        self.set_keys(names[::-1], False)

    def press_keys(self, *shortcuts):
        for shortcut in shortcuts:
            with self.hold_keys(*shortcut.split("+")):
                pass

    def enter_text(self, text):
        """Type `text` into the field that has, or is about to get, the focus, and press Enter."""
        self.advance_frame()
        self.advance_frame()
        self.type_text(text)
        self.press_keys("Enter")
