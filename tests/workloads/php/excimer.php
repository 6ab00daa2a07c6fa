<?php
// As auto_prepend_file: adds Excimer's folded stacks to the file that user_agent names.

$excimer = new ExcimerProfiler();
$excimer->setEventType(EXCIMER_CPU);
$excimer->setPeriod(0.0041);
$excimer->start();
register_shutdown_function(function () use ($excimer) {
    $excimer->stop();
    $folded = $excimer->getLog()->formatCollapsed();
    file_put_contents(ini_get('user_agent'), $folded, FILE_APPEND | LOCK_EX);
    // The thread of Excimer's last tick may still run, and crashes if PHP unloads the extension.
    if (PHP_SAPI === 'cli') {
        pcntl_exec('/bin/true');
    }
});
