import './controls.css';
import './notebook.css';
import './panel.css';
import './detail.css';
import './report.css';
