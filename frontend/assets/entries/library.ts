// The pages of templates, versions, partials and warming.
import "../library/live-search";
import "../library/own-zone";
import "../library/refresh";
import "../library/warm-progress";
