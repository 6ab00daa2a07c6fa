import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Pattern;
import javax.servlet.http.HttpServlet;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.handler.gzip.GzipHandler;
import org.eclipse.jetty.servlet.ServletContextHandler;

/** Shop PORT: a servlet in Jetty, on loopback. */
public class Shop extends HttpServlet {
    static final Pattern WORDS = Pattern.compile("[+ ]+");

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        Map<String, Integer> prices = new TreeMap<>();

        for (String word : WORDS.split(request.getParameter("q"))) {
            for (int size = 0; size < 8; size++) prices.merge(word + size, word.length(), Integer::sum);
        }
        response.setContentType("text/html;charset=utf-8");
        for (Map.Entry<String, Integer> price : prices.entrySet()) {
            response.getWriter().printf("<li>%s: %d</li>%n", price.getKey(), price.getValue());
        }
    }

    public static void main(String[] arguments) throws Exception {
        Server server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])));
        ServletContextHandler context = new ServletContextHandler();

        context.addServlet(Shop.class, "/");
        context.setGzipHandler(new GzipHandler());
        server.setHandler(context);
        server.start();
    }
}
