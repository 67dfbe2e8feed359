// What every page does. Listeners are on the document, so they also serve HTML that is added later.
import "../shell/copy";
import "../shell/dialogs";
import "../shell/forms";
import "../shell/menus";
import "../shell/tabs";
import "../shell/theme-switch";
import "../shell/time";
import "../shell/toast-timers";
