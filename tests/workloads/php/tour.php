<?php
// tour.php SECONDS CASE...: spends that much CPU time in each case. A web request gives ?0.1+split.
// With "oracle" among the cases, probe() prints each distinct debug_backtrace(), with its lines.

namespace Shop {
    class Till
    {
        public static function größe()
        {
            return (new class {
                public function __get($name)
                {
                    return \probe();
                }
            })->size;
        }

        public function sell()
        {
            return (function () { // closure
                return self::größe() + 1;
            })() + 1;
        }

        public function __destruct()
        {
            \probe();
        }
    }
}

namespace {
    function cpu_seconds()
    {
        $used = getrusage();
        return $used['ru_utime.tv_sec'] + $used['ru_stime.tv_sec']
            + ($used['ru_utime.tv_usec'] + $used['ru_stime.tv_usec']) / 1e6;
    }

    function spin($turns)
    {
        $sum = 1;
        for ($i = 0; $i < $turns; $i++) $sum = ($sum * 31 + $i) % 65521; // spin
        return $sum;
    }

    function tell($trace)
    {
        static $told = [];
        $calls = array_map(fn($call) => [
            explode("\0", $call['class'] ?? '')[0], $call['function'], $call['line'] ?? 0,
        ], $trace);
        $text = json_encode($calls);
        if (!isset($told[$text])) {
            echo $told[$text] = "$text\n";
        }
    }

    function probe()
    {
        if ($GLOBALS['oracle']) {
            tell(debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS));
        }
        return spin(100000) + 1;
    }

    function heavy()
    {
        return spin(3 * mt_rand(10000, 30000)) + 1;
    }

    function light()
    {
        return spin(mt_rand(10000, 30000)) + 1;
    }

    function split()
    {
        heavy();
        light();
    }

    function descend($depth)
    {
        return ($depth ? descend($depth - 1) : probe()) + 1;
    }

    function deep()
    {
        descend(500);
    }

    function abyss()
    {
        descend(2000);
    }

    function names()
    {
        (new Shop\Till())->sell();
    }

    function mapped($item)
    {
        return probe() + $item;
    }

    function callbacks()
    {
        array_map('mapped', [1, 2]);
    }

    function opened()
    {
        array_map('mapped', [1]);
    }

    function library()
    {
        $parser = xml_parser_create();
        xml_set_element_handler($parser, 'opened', null);
        xml_parse($parser, '<a><b/></a>', true);
    }

    function innermost()
    {
        yield probe();
        yield probe();
    }

    function middle()
    {
        yield from innermost();
    }

    function outermost()
    {
        yield from middle();
    }

    function generators()
    {
        foreach (outermost() as $value) {
            $sum = $value;
        }
    }

    function task()
    {
        probe();
        Fiber::suspend();
        array_map('mapped', [1]);
    }

    function fibers()
    {
        $fiber = new Fiber('task');
        $fiber->start();
        $fiber->resume();
    }

    function bounce()
    {
        while (Fiber::suspend()) {
        }
    }

    function switches()
    {
        $fiber = new Fiber('bounce');
        $fiber->start();
        for ($i = 10000; $i >= 0; $i--) {
            $fiber->resume($i);
        }
    }

    function raise($depth)
    {
        if (!$depth) {
            throw new Exception();
        }
        return raise($depth - 1) + 1;
    }

    function exceptions()
    {
        for ($i = 0; $i < 500; $i++) {
            try {
                raise(12);
            } catch (Exception $e) {
            }
        }
    }

    function regex()
    {
        preg_match('/(\w+) (\w+)\d/', str_repeat('some words ', 20000));
    }

    function kernel()
    {
        file_get_contents('/dev/urandom', false, null, 0, 1 << 18);
    }

    function nap()
    {
        usleep(20000);
        spin(200000);
    }

    // A new function each time, whose strings take the places of the last one's.
    function churn()
    {
        static $count = 0;
        $name = ['even', 'odds'][$count++ % 2];
        eval("(new class { function $name() { return {$name}_work() + 1; } })->$name();");
    }

    function even_work()
    {
        return probe() + 1;
    }

    function odds_work()
    {
        return probe() + 1;
    }

    function visit($case, $seconds)
    {
        for ($end = cpu_seconds() + $seconds; cpu_seconds() < $end;) {
            $case();
        }
    }

    $cases = PHP_SAPI == 'cli' ? array_slice($argv, 1) : explode('+', $_SERVER['QUERY_STRING']);
    $seconds = (float) array_shift($cases);
    $oracle = in_array('oracle', $cases);
    foreach (array_diff($cases, ['oracle']) as $case) {
        visit($case, $seconds);
    }
}
